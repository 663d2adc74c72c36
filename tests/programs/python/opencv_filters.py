"""An image pipeline on OpenCV's transparent OpenCL path. It prints a digest of the result."""

import hashlib

import cv2
import numpy as np

assert cv2.ocl.haveOpenCL(), "set OPENCV_OPENCL_DEVICE"
picture = cv2.UMat(np.random.default_rng(1).integers(0, 256, (240, 320, 3), np.uint8))
grey = cv2.GaussianBlur(cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY), (5, 5), 1.5)
_, mask = cv2.threshold(cv2.resize(grey, (160, 120)), 127, 255, cv2.THRESH_BINARY)
print(hashlib.sha256(mask.get()).hexdigest())
