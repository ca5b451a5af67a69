"""Train the cell finder's network: python scripts/train_finder.py OUTPUT.safetensors [MAP.npz ...]

Each map holds `pg_per_um2` and `labels` of real cells. The weights are saved every minute, and --start-from goes on
from them. The model card has the runs that made the shipped ones.
"""

import argparse
import time
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file

from napari_fpm.networks.finder import new_finder
from napari_fpm.training.cells.real import RealCells
from napari_fpm.training.finder.loop import train

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    parser.add_argument("maps", type=Path, nargs="*")
    parser.add_argument("--start-from", type=Path)
    parser.add_argument("--minutes", type=float, default=8)
    parser.add_argument("--rate", type=float, default=2e-3)
    parser.add_argument("--batch", type=int, default=96)
    parser.add_argument("--workers", type=int, default=14, help="processes that draw")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.output.exists():
        parser.error(f"{args.output} exists already. Choose another name.")
    torch.backends.cudnn.benchmark = True
    network = new_finder(args.seed).to("cuda" if torch.cuda.is_available() else "cpu")
    if args.start_from:
        network.load_state_dict(load_file(args.start_from))
    real, recent, saved = RealCells(args.maps) if args.maps else None, [], time.monotonic()

    def save(steps: int) -> None:
        save_file({name: value.half().cpu().contiguous() for name, value in network.state_dict().items()}, args.output)
        print(f"Step {steps}: losses {torch.stack(recent).mean(0).cpu().numpy().round(4)}", flush=True)

    for step, terms in enumerate(train(network, real, args.minutes, args.rate, args.batch, args.workers, args.seed), 1):
        recent = [*recent[-199:], terms]
        if time.monotonic() - saved > 60:
            save(step)
            saved = time.monotonic()
    save(step)
