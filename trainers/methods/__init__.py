"""Continual-learning methods, a file each. Listing them imports none, and so needs no torch."""

METHODS = {
    "sketch": "sketch.method:Sketch",
    "comil": "comil:CoMIL",
    "random": "random_cells:RandomCells",
    "finetune": "finetune:Finetune",
    "joint": "joint:Joint",
    "retrain": "retrain:Retrain",
    "ewc": "ewc:EWC",
    "icarl": "icarl:ICaRL",
    "attention-icarl": "attention_icarl:AttentionICaRL",
    "bic": "bic:BiC",
    "der": "der:DER",
    "derpp": "derpp:DERPlusPlus",
    "pseudo-bag": "pseudo_bag:PseudoBag",
    "lda": "lda:StreamingLDA",
    "linear": "linear:Linear",
}

UNBOUNDED = ("joint", "retrain")
"""Those that keep everything, and have no budget."""
