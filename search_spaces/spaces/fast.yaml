epochs: {low: 5, high: 60, log: true}
batch_size: {low: 8, high: 64, log: true}
learning_rate: {low: 1.0e-4, high: 1.0e-2, log: true}
