"""Office-Caltech from raw photos: classify photos from cameras and sites that the model has never seen.

    python benchmarks/photos.py PHOTOS [--model NAME]

PHOTOS holds amazon/, caltech/, dslr/ and webcam/, each with a folder a class. It needs afield[embed].
"""

import argparse

import afield

# The domain generalisation tasks of the low-rank exemplar paper, by their target domains.
TARGETS = [("dslr", "webcam"), ("amazon", "caltech"), ("amazon",)]
METHODS = ["source", "exemplars", "auto"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos")
    parser.add_argument("--model")
    arguments = parser.parse_args()
    table = afield.embed(arguments.photos, model=arguments.model)
    print(f"{'target':<18}{'photos':>8}" + "".join(f"{method:>11}" for method in METHODS))
    for domains in TARGETS:
        is_target = table["domain"].isin(domains)
        source, target = table[~is_target], table[is_target]
        models = [afield.fit(source, label="label", domain="domain", method=method) for method in METHODS]
        accuracies = [(model.predict(target.drop(columns="label")) == target["label"]).mean() for model in models]
        print(f"{', '.join(domains):<18}{len(target):>8}" + "".join(f"{accuracy:>11.1%}" for accuracy in accuracies))


if __name__ == "__main__":
    main()
