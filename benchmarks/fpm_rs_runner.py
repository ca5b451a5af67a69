"""Runs under the Python that has fpm-rs: fpm_rs_runner.py PROBLEM.npz ALGORITHM SETTINGS_JSON RESULT.npy

Prints the solver's processor time in seconds.
"""

import json
import sys
import time

import fpm_rs
import numpy as np

problem_file, algorithm, settings, result_file = sys.argv[1:]
given = np.load(problem_file)
wavelength = float(given["wavelength_um"]) * 1e-6
optics = fpm_rs.Optics(wavelength, float(given["na"]), 1.0, float(given["pixel_um"]) * 1e-6)
lights = fpm_rs.Illumination(fpm_rs.KVectorList(-2 * np.pi / wavelength * given["angles"]))
shape = given["frames"].shape[1:]
model = fpm_rs.compile_model(optics, lights, shape, tuple(int(given["upsampling"]) * side for side in shape))
problem = fpm_rs.ReconstructionProblem(given["frames"].astype(float), model)
started = time.process_time()
result = getattr(fpm_rs, algorithm)(**json.loads(settings)).run(problem)
print(time.process_time() - started)
np.save(result_file, result.object)
