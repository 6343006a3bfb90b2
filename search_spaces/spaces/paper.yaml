epochs: {low: 5, high: 40, log: true}
batch_size: {low: 1, high: 8, log: true}
learning_rate: {low: 5.0e-4, high: 5.0e-2, log: true}
