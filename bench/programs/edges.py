"""edges.py [FRAMES]: finds the edges in a moving 720p picture with OpenCV's OpenCL kernels.

Without FRAMES, it does as many as each line of its input says, and prints the seconds of each.
"""

import itertools
import sys
import time

import cv2
import numpy as np


def timed_frames():
    numbers = itertools.count()
    for line in sys.stdin:
        seconds = []
        for number in itertools.islice(numbers, int(line)):
            start = time.perf_counter()
            yield number
            seconds.append(time.perf_counter() - start)
        print(*seconds, flush=True)


assert cv2.ocl.useOpenCL(), "OpenCV found no OpenCL device"
noise = np.random.default_rng(0).integers(0, 256, (45, 80, 3), np.uint8)
picture = cv2.resize(noise, (1280, 720), interpolation=cv2.INTER_CUBIC)
total = 0
for number in range(int(sys.argv[1])) if sys.argv[1:] else timed_frames():
    frame = cv2.UMat(np.roll(picture, (number // 1280, number), (0, 1)))
    gray = cv2.GaussianBlur(cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY), (7, 7), 1.5)
    slopes = cv2.magnitude(*(cv2.Sobel(gray, cv2.CV_32F, *order) for order in ((1, 0), (0, 1))))
    _, edges = cv2.threshold(cv2.convertScaleAbs(slopes), 40, 255, cv2.THRESH_BINARY)
    total += np.count_nonzero(cv2.dilate(edges, np.ones((3, 3), np.uint8)).get())
if sys.argv[1:]:
    print(total)
