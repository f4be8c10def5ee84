"""Stan's data for the distances that every supernova program includes."""

from typing import Any

import numpy as np

from compare.backends.stan.program import Program, bundled_program
from pyinfer.science.hubble import HubbleDiagram


def distance_data(diagram: HubbleDiagram) -> dict[str, Any]:
    rule = diagram.quadrature.rule
    redshifts, index = np.unique(diagram.z, return_inverse=True)
    return {
        "cosmology": diagram.kind,
        "K": diagram.quadrature.size,
        "nodes": rule[0],
        "integration": rule[2:].T,
        "use_ode": 0,
        "U": redshifts.size,
        "redshifts": redshifts,
        "redshift_index": index + 1,
    }


def three_forms(name: str, data: dict[str, Any]) -> dict[str, Program]:
    return {
        "plain": bundled_program(name, data, solver_is_off=True),
        "fast": bundled_program(f"{name}_fast", data),
        "ode": bundled_program(name, data | {"use_ode": 1}),
    }
