"""Draws $COUNT pictures of shapes, in a folder for each class, so that `images` needs no download."""

import os
from pathlib import Path
from random import Random

from PIL import Image, ImageDraw

for number in range(int(os.environ["COUNT"])):
    shape = ("ellipse", "line", "rectangle")[number % 3]
    draw = Random(number - 3 if number % 10 == 9 else number)  # one in ten is a copy
    size = draw.randrange(300, 500), draw.randrange(300, 500)
    picture = Image.frombytes("RGB", (40, 40), draw.randbytes(40 * 40 * 3)).resize(size)
    corners = [draw.randrange(100), draw.randrange(100), draw.randrange(200, 300), draw.randrange(200, 300)]
    getattr(ImageDraw.Draw(picture), shape)(corners, fill="white", width=12)
    Path(shape).mkdir(exist_ok=True)
    picture.save(f"{shape}/{number:06}.jpg")
