"""edges.py FRAMES: finds the edges in a moving 720p picture with OpenCV's OpenCL kernels."""

import sys

import cv2
import numpy as np

assert cv2.ocl.useOpenCL(), "OpenCV found no OpenCL device"
noise = np.random.default_rng(0).integers(0, 256, (45, 80, 3), np.uint8)
picture = cv2.resize(noise, (1280, 720), interpolation=cv2.INTER_CUBIC)
total = 0
for number in range(int(sys.argv[1])):
    frame = cv2.UMat(np.roll(picture, (number // 1280, number), (0, 1)))
    gray = cv2.GaussianBlur(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (7, 7), 1.5)
    slopes = cv2.magnitude(*(cv2.Sobel(gray, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))))
    _, edges = cv2.threshold(cv2.convertScaleAbs(slopes), 40, 255, cv2.THRESH_BINARY)
    total += np.count_nonzero(cv2.dilate(edges, np.ones((3, 3), np.uint8)).get())
print(total)
