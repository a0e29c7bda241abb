"""Runs tests under a real Linux kernel in QEMU, for its virtual cameras (vivid) and its virtual USB bus (dummy_hcd)."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

# A folder with boot/ and lib/modules/ of a Debian kernel: the system's own, or an unpacked linux-image package.
KERNEL_ROOT = Path(os.environ.get("RIG_KERNEL_ROOT", "/"))
_FILE_SHARING_MODULES = ("virtio_pci", "9pnet_virtio", "9p")
_REPOSITORY = Path(__file__).parents[2]

# The guest's root is the host's, read-only. /run is its only place to write.
_INIT = """#!/busybox sh
set -e
{load_modules}
/busybox mount -t 9p -o trans=virtio,ro,cache=loose,msize=262144 host /root
/busybox mount -t devtmpfs none /root/dev
/busybox mount -t proc none /root/proc
/busybox mount -t sysfs none /root/sys
/busybox mount -t tmpfs none /root/run
/busybox ip link set lo up
/busybox chroot /root /bin/sh -c {command} && echo GUEST PASSED || true
/busybox poweroff -f
"""


def kernel_image():
    return max(KERNEL_ROOT.glob("boot/vmlinuz-*-amd64"), default=KERNEL_ROOT / "boot" / "vmlinuz-amd64")


def run_in_guest(test_file, folder, modules):
    """`modules` maps each module to load to its parameters. Gives the guest's console."""
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "--color=no", "--import-mode=importlib"]
    pytest += ["--noconftest", "-o", "addopts=", "-p", "no:cacheprovider", "-p", "timeout", "-o", "timeout=900"]
    environment = f"PATH={shlex.quote(os.environ['PATH'])} HOME=/run TMPDIR=/run PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    command = f"cd {shlex.quote(str(_REPOSITORY))} && {environment} {shlex.join([*pytest, str(test_file)])}"
    qemu = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "2G", "-nographic", "-no-reboot", "-nic", "none"),
        # The guest's clock counts its instructions, so that a busy host cannot make it miss a deadline.
        *("-icount", "shift=0"),
        *("-kernel", kernel_image(), "-append", "console=ttyS0 loglevel=1 panic=-1"),
        *("-initrd", _build_initramfs(folder, dict.fromkeys(_FILE_SHARING_MODULES, "") | modules, command)),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
    ]
    return subprocess.run(qemu, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace").stdout


def _build_initramfs(folder, modules, command):
    (tree := folder / "initramfs").mkdir()
    (tree / "root").mkdir()
    shutil.copy(shutil.which("busybox"), tree)
    version = kernel_image().name.removeprefix("vmlinuz-")
    loading = {}
    for module, parameters in modules.items():
        modprobe = ["/sbin/modprobe", "-d", KERNEL_ROOT, "-S", version, "--show-depends", module, *parameters.split()]
        for verb, path, *options in map(str.split, subprocess.check_output(modprobe, text=True).splitlines()):
            if verb == "insmod":
                name = Path(shutil.copy(path, tree)).name
                loading[name] = shlex.join(["/busybox", "insmod", f"/{name}", *options])
    (tree / "init").write_text(_INIT.format(load_modules="\n".join(loading.values()), command=shlex.quote(command)))
    (tree / "init").chmod(0o755)
    names = "\n".join(path.name for path in tree.iterdir())
    archive = folder / "initramfs.cpio"
    subprocess.run(["cpio", "--quiet", "-oH", "newc", "-O", archive], input=names, text=True, cwd=tree, check=True)
    return archive
