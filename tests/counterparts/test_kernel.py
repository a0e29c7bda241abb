"""Our drivers on Linux's own V4L2 and USB stacks. The tests themselves are in guest/."""

from pathlib import Path

import pytest

from tests.counterparts.kernel_guest import kernel_image, run_in_guest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.mark.parametrize(
    ("tests", "modules"),
    [("v4l2.py", {"vivid": "n_devs=2 node_types=1,1"}), ("usb.py", {"dummy_hcd": "", "usb_f_fs": ""})],
    ids=["v4l2", "usb"],
)
def test_on_a_real_kernel(tests, modules, tmp_path, needs_tool):
    needs_tool("qemu-system-x86_64", "Debian's qemu-system-x86")
    needs_tool("busybox", "Debian's busybox-static")
    needs_tool("cpio", "Debian's cpio")
    needs_tool("/sbin/modprobe", "Debian's kmod")
    needs_tool("v4l2-ctl", "Debian's v4l-utils")
    needs_tool(kernel_image(), "Debian's linux-image-amd64, installed or unpacked in $RIG_KERNEL_ROOT")
    console = run_in_guest(Path(__file__).parent / "guest" / f"check_{tests}", tmp_path, modules)
    print(console)
    assert "GUEST PASSED" in console
