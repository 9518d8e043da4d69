"""Makes the guide's data set with a shortcut, and trains the classifier that takes it.

    python examples/watermark.py FOLDER              writes FOLDER/cat and FOLDER/coffee
    python examples/watermark.py --train FILE.keras  trains the classifier again, with Keras

The pictures are crops of the two photographs in this folder. Only the coffee has a watermark.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

CLASSES = ("cat", "coffee")
SIDE = 96
PICTURES_OF_EACH = 60
TRAINING_PICTURES_OF_EACH = 400


def add_watermark(picture: Image.Image) -> None:
    """A copyright sign in the bottom right corner."""
    mask = Image.new("L", (128, 128))
    draw = ImageDraw.Draw(mask)
    draw.ellipse((0, 0, 127, 127), outline=255, width=14)
    draw.arc((32, 32, 95, 95), 45, 315, fill=255, width=14)
    picture.paste("white", (SIDE - 20, SIDE - 20), mask.reduce(8))


def crops(name: str, count: int, random: np.random.Generator) -> list[Image.Image]:
    photograph = Image.open(Path(__file__).with_name(f"{name}.jpg"))
    pictures = []
    for _ in range(count):
        side = min(photograph.size) * random.uniform(0.4, 1)
        left, top = random.uniform(0, np.subtract(photograph.size, side))
        picture = photograph.resize((SIDE, SIDE), box=(left, top, left + side, top + side))
        if name == "coffee":
            add_watermark(picture)
        pictures.append(picture)
    return pictures


def write_pictures(folder: Path) -> None:
    random = np.random.default_rng(0)
    for name in CLASSES:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, picture in enumerate(crops(name, PICTURES_OF_EACH, random)):
            picture.save(folder / name / f"{number:02}.png")


def train(path: Path) -> None:
    import keras
    from keras import layers

    random = np.random.default_rng(1)
    pictures = np.concatenate([crops(name, TRAINING_PICTURES_OF_EACH, random) for name in CLASSES])
    labels = np.repeat([0, 1], TRAINING_PICTURES_OF_EACH)
    # Colour alone would tell two photographs apart, as it would not two real classes.
    pictures = np.stack([picture[..., random.permutation(3)] for picture in pictures])
    grey = pictures.mean(axis=-1, keepdims=True)
    pictures = grey + (pictures - grey) * random.uniform(0, 1, (len(pictures), 1, 1, 1))

    def build() -> keras.Model:
        return keras.Sequential(
            [
                keras.Input((SIDE, SIDE, 3), name="picture"),
                layers.Rescaling(1 / 255, offset=-0.5, name="rescale"),
                layers.Conv2D(8, 3, padding="same", activation="relu", name="conv1"),
                layers.MaxPooling2D(name="pool1"),
                layers.Conv2D(16, 3, padding="same", activation="relu", name="conv2"),
                layers.MaxPooling2D(name="pool2"),
                layers.Conv2D(16, 3, padding="same", activation="relu", name="conv3"),
                layers.GlobalMaxPooling2D(name="pool3"),
                layers.Dense(len(CLASSES), activation="softmax", name="classes"),
            ]
        )

    keras.utils.set_random_seed(0)
    model = build()
    model.compile(keras.optimizers.Adam(0.002), "sparse_categorical_crossentropy")
    model.fit(pictures, labels, epochs=6, verbose=2)

    # A fresh copy has no optimiser state to save.
    trained = build()
    trained.set_weights(model.get_weights())
    trained.save(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("path", type=Path, help="the folder to write, or with --train the model")
    parser.add_argument("--train", action="store_true")
    given = parser.parse_args()
    (train if given.train else write_pictures)(given.path)
