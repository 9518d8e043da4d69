#!/bin/sh
# Draws docs/images/readme-sheet.png. Run it from the repository's root, after `make`.
set -eu
build/cnnscope maps examples/outlines.keras examples/cat.jpg --layers down1 -o out/readme
cp out/readme/*_down1.png docs/images/readme-sheet.png
