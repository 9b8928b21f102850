#!/usr/bin/env bash
# boot.sh KERNEL_TREE COMMAND...
#
# Runs COMMAND as root in the checkout, inside a virtual machine with no network, and fails if
# that does. KERNEL_TREE is an unpacked Debian kernel package. init.sh is the guest's side.
set -euo pipefail

here=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
checkout=$(readlink -f "$here/../..")
kernel_tree=$1
shift

PATH=$PATH:/usr/sbin:/sbin
release=$(basename "$kernel_tree"/lib/modules/*)
modules=(virtio_pci virtio_blk 9pnet_virtio 9p overlay crc32c_generic ext4 loop fuse)
limit=2h # for a guest that hangs; each test has a limit of its own

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

make_initramfs() {
	local tree=$work/initramfs

	install -D /bin/busybox "$tree/bin/busybox"
	install "$here/init.sh" "$tree/init"
	printf '%s' "$checkout" >"$tree/checkout"
	printf '%q ' "$@" >"$tree/command"

	[[ -f $kernel_tree/lib/modules/$release/modules.dep ]] || depmod -b "$kernel_tree" "$release"
	modprobe -C /dev/null -d "$kernel_tree" -S "$release" --all --show-depends "${modules[@]}" |
		sed -n 's/^insmod \(.*[^ ]\) *$/\1/p' | while read -r file; do
		[[ ! -f $tree/${file##*/} ]] || continue
		cp "$file" "$tree"
		echo "/${file##*/}" >>"$tree/modules"
	done
	(cd "$tree" && find . | busybox cpio -o -H newc -R 0:0 2>/dev/null) >"$work/initramfs.cpio"
}

make_initramfs "$@"
mkfs.ext4 -q -E lazy_journal_init=1 "$work/disk" 16G >/dev/null

machine=(-nodefaults -display none -no-reboot -smp "$(nproc)" -m 4G)
# Some virtual machines have a /dev/kvm without the hardware, and no stock kernel boots on that.
if [[ -w /dev/kvm ]] && grep -qwE 'vmx|svm' /proc/cpuinfo; then
	machine+=(-accel kvm -cpu host)
else
	# Emulated vector instructions are slower than the plain code that they replace.
	machine+=(-accel tcg -cpu Nehalem)
fi
for share in usr:/usr etc:/etc "checkout:${checkout//,/,,}"; do
	machine+=(-virtfs
		"local,mount_tag=${share%%:*},path=${share#*:},readonly=on,security_model=none,multidevs=remap")
done

# The guest writes the command's exit status to its second serial port. With norandmaps each
# run of a program has the same addresses, so QEMU need not translate its code again.
timeout --foreground "$limit" qemu-system-x86_64 "${machine[@]}" \
	-drive "file=$work/disk,if=virtio,format=raw,cache=unsafe" \
	-serial stdio -serial "file:$work/status" \
	-kernel "$kernel_tree/boot/vmlinuz-$release" -initrd "$work/initramfs.cpio" \
	-append 'console=ttyS0 loglevel=4 panic=-1 mitigations=off init_on_alloc=0 norandmaps' </dev/null

status=$(tr -dc 0-9 <"$work/status")
[[ -n $status ]] || echo "boot.sh: the guest stopped before its command had ended" >&2
exit "${status:-1}"
