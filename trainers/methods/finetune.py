"""The lower bound: train on each arrival, and remember nothing."""

from ..network_method import NetworkMethod


class Finetune(NetworkMethod):
    pass
