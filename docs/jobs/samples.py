"""Write the invented files that the manual's jobs use: python docs/jobs/samples.py NEW_FOLDER

Each function writes one job's files, and returns the truth that they hide.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw
from scipy.special import expit

from afield.demo import invented_patients


def survey(folder: Path) -> pd.DataFrame:
    """The survey overstates blue's vote. The results also cover another office, and districts outside the frame."""
    rng = np.random.default_rng(0)
    levels = {"district": [f"D{n}" for n in range(25)], "age": [25, 45, 70], "education": ["school", "degree"]}
    cells = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    cells["people"] = rng.integers(50, 500, len(cells))
    chance = expit(0.5 - (cells["age"] - 45) / 20 - (cells["education"] == "school"))

    asked = cells.sample(600, replace=True, random_state=0).drop(columns="district")
    asked["vote"] = np.where(rng.random(len(asked)) < chance[asked.index] + 0.1, "blue", "red")
    asked.to_csv(folder / "survey.csv", index=False)

    cells["blue"] = rng.binomial(cells["people"], chance)
    cells["red"] = cells["people"] - cells["blue"]
    wide = cells.groupby("district", as_index=False)[["blue", "red"]].sum()
    mayor = wide.melt("district", var_name="party", value_name="votes")
    mayor.insert(1, "office", "Mayor")
    sheriff = mayor.assign(office="Sheriff", votes=rng.permutation(mayor["votes"]))
    pd.concat([mayor, sheriff]).to_csv(folder / "results.csv", index=False)

    covered = cells[:120]
    covered.drop(columns=["blue", "red"]).to_csv(folder / "frame.csv", index=False)
    return covered


def monthly(folder: Path) -> np.ndarray:
    """The risk model knows of pressure, but not of sugar. Returns who is ill in March."""
    rng = np.random.default_rng(0)
    for month, size in {"january": 800, "february": 750, "march": 820}.items():
        rows = pd.DataFrame(rng.normal(size=(size, 2)).round(2), columns=["pressure", "sugar"])
        rows["ward"] = np.arange(len(rows)) // 5
        rows["risk"] = expit(rows["pressure"] - 1).round(4)
        is_ill = rng.random(len(rows)) < expit(rows["pressure"] + 2 * rows["sugar"])
        rows.to_csv(folder / f"{month}.csv", index=False)
        pd.crosstab(rows["ward"], np.where(is_ill, "ill", "well")).to_csv(folder / f"{month}_totals.csv")
    return is_ill.to_numpy()


def totals_alone(folder: Path) -> pd.Series:
    """Long, light parts are faulty more often. Returns the state of each row of parts.csv."""
    rng = np.random.default_rng(0)
    parts = pd.DataFrame(rng.normal(size=(1400, 3)).round(2), columns=["length", "mass", "shine"])
    chance = expit(3 * parts["length"] - 2 * parts["mass"] - 1)
    parts["state"] = np.where(rng.random(len(parts)) < chance, "faulty", "sound")
    parts[1200:].to_csv(folder / "inspected.csv", index=False)

    batched = parts[:1200].assign(batch=np.arange(1200) // 10)
    batched.drop(columns="state").to_csv(folder / "parts.csv", index=False)
    pd.crosstab(batched["batch"], batched["state"]).to_csv(folder / "batch_totals.csv")
    return batched["state"]


def text(folder: Path) -> pd.Series:
    """Some words praise or blame any product, and some only one. Returns the verdicts of kitchen.csv."""
    rng = np.random.default_rng(0)

    def review(product: str, verdict: str) -> dict[str, str]:
        telling = [f"{verdict}{n}" for n in range(30)] + [f"{product}{verdict}{n}" for n in range(15)]
        idle = [f"w{n}" for n in rng.integers(400, size=4)]
        return {"text": " ".join([*rng.choice(telling, 4), *idle]), "product": product, "verdict": verdict}

    def reviews(product: str) -> pd.DataFrame:
        return pd.DataFrame([review(product, verdict) for verdict in rng.choice(["good", "bad"], 200)])

    pd.concat([reviews("book"), reviews("film")]).to_csv(folder / "reviews.csv", index=False)
    kitchen = reviews("pan")
    kitchen[["text"]].to_csv(folder / "kitchen.csv", index=False)
    return kitchen["verdict"]


def photos(folder: Path) -> list[str]:
    """Each site draws its shapes in another colour. Returns the shapes in new/, in the order of their names."""
    shapes = ("ellipse", "rectangle")
    sizes = (60, 75, 90)
    for place, colour in {"labelled/day/{}": "red", "labelled/night/{}": "navy", "new": "green"}.items():
        for shape in shapes:
            home = folder / place.format(shape)
            home.mkdir(parents=True, exist_ok=True)
            for size in sizes:
                image = Image.new("RGB", (120, 120), "white")
                getattr(ImageDraw.Draw(image), shape)((20, 20, size, size), fill=colour)
                image.save(home / f"{shape}{size}.png")
    return [shape for shape in shapes for _ in sizes]


def private_totals(folder: Path) -> pd.DataFrame:
    """The demo's hospitals. Returns the rows of undiagnosed.csv with their labels."""
    rng = np.random.default_rng(0)
    source = invented_patients(rng, is_new=False).drop(columns="ward")
    source["hospital"] = rng.choice(["north", "south", "west"], len(source))
    source.to_csv(folder / "patients.csv", index=False)

    held = invented_patients(rng, is_new=True)
    held.to_csv(folder / "diagnosed.csv", index=False)
    shuffled = held.sample(frac=1, random_state=0)
    shuffled.drop(columns="disease").to_csv(folder / "undiagnosed.csv", index=False)
    return shuffled


def main() -> None:
    parser = argparse.ArgumentParser(description="Write the invented files that the manual's jobs use.")
    parser.add_argument("folder", type=Path, help="a folder that is new or empty")
    folder = parser.parse_args().folder
    # The files' names are common ones, so none of yours is ever replaced.
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        parser.error(f"{folder} is in use. Name a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for write in (survey, monthly, totals_alone, text, photos, private_totals):
        write(folder)
    print(f"Wrote the sample files to {folder}.")


if __name__ == "__main__":
    main()
