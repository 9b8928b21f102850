# Included by every job file. Run one as: SIZE=1G fio --directory=DIR FILE.fio
size=${SIZE}
ioengine=psync
# Fresh random bytes for every write, or compression would flatter the result.
refill_buffers=1
fallocate=none
group_reporting=1
