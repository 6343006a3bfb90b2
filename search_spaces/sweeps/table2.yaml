# The CoMIL paper's Table 2, with its strongest rivals and sketch beside it.
methods: [
  finetune, ewc, icarl, bic, der, attention-icarl, comil, random, derpp, pseudo-bag, lda, linear, sketch, joint, retrain
]
arrivals: tasks
budget: 5000
seeds: 3
