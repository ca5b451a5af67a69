"""Write the stacks in sample_data/: python scripts/make_samples.py [NAME ...]"""

import sys
from dataclasses import replace

import numpy as np

from napari_fpm.samples import EXPERIMENTS, FOLDER, SHIPPED
from napari_fpm.simulation.folder import save_simulated

for name in sys.argv[1:] or SHIPPED:
    simulated = EXPERIMENTS[name].run()
    save_simulated(replace(simulated, truth=simulated.truth.astype(np.float16)), FOLDER / name, overwrite=True)
