# Accuracy against the memory budget K.
methods: [sketch, comil, random, icarl, lda, linear, joint]
arrivals: tasks
budgets: [500, 1500, 5000, 15000]
seeds: 3
