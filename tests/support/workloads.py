"""Real programs."""

FFMPEG = [
    *("ffmpeg", "-nostdin", "-loglevel", "error", "-init_hw_device", "opencl=o:0.0"),
    *("-filter_hw_device", "o", "-f", "lavfi", "-i", "testsrc=s=320x240:r=10:d=1", "-vf"),
    "format=yuv420p,hwupload,avgblur_opencl=3,unsharp_opencl,sobel_opencl,hwdownload,format=yuv420p",
    *("-f", "md5", "-"),
]
