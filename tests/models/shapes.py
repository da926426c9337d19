import numpy as np

from rimscreen_models.results import Outlines


def ellipse(across, down, x=200.0, y=150.0, points=720):
    angles = np.linspace(0, 2 * np.pi, points, endpoint=False)
    return np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])


def outlines(disc, cup=()):
    return Outlines(disc=np.asarray(disc).tolist(), cup=np.asarray(cup).tolist())
