#!/bin/busybox sh
# shellcheck shell=dash
# The guest's first process. Its root is an empty ext4 disk, with the host's /usr, /etc and checkout
# under overlays, so it may write anywhere and the host stays as it is. Any failure stops the guest.
set -e

# share TAG PATH
share() {
	mkdir -p "/host/$1" "/guest/overlays/$1/upper" "/guest/overlays/$1/work" "/guest$2"
	mount -t 9p -o ro,trans=virtio,cache=loose,msize=262144 "$1" "/host/$1"
	mount -t overlay -o \
		"lowerdir=/host/$1,upperdir=/guest/overlays/$1/upper,workdir=/guest/overlays/$1/work" \
		"$1" "/guest$2"
}

/bin/busybox --install -s /bin
mkdir -p /dev /guest
mount -t devtmpfs dev /dev
while read -r module; do insmod "$module"; done </modules
ip link set lo up

mount -t ext4 -o noinit_itable /dev/vda /guest
cd /guest
mkdir dev proc root run sys tmp var var/cache var/lib var/log var/tmp
ln -s usr/bin usr/lib usr/lib64 usr/sbin .
mount --move /dev dev
mount -t proc proc proc
mount -t sysfs sys sys
mkdir dev/pts dev/shm
mount -t devpts pts dev/pts
ln -s /proc/self/fd dev/fd
ln -s fd/0 dev/stdin
ln -s fd/1 dev/stdout
ln -s fd/2 dev/stderr
chmod 1777 tmp var/tmp dev/shm
chmod 666 dev/fuse

checkout=$(cat /checkout)
share usr /usr
share etc /etc
share checkout "$checkout"

# A real root and no chroot, in which the kernel would refuse user namespaces.
export HOME=/root LANG=C.UTF-8 PATH=/usr/sbin:/usr/bin:/bin
# shellcheck disable=SC2016
exec /bin/switch_root /guest /bin/bash -c '
	(cd "$1" && eval "$2") </dev/null 2>&1 | cat
	echo "${PIPESTATUS[0]}" >/dev/ttyS1
	stty -F /dev/ttyS1 sane && stty sane # each waits until all has been sent
	dmesg --console-off
	echo b >/proc/sysrq-trigger' init "$checkout" "$(cat /command)"
