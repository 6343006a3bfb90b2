epochs: {low: 10, high: 100}
batch_size: {low: 8, high: 32}
learning_rate: {low: 1.0e-5, high: 1.0e-2, log: true}
