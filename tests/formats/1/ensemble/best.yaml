batch_size: 8
crop: cell
epochs: 2
folds: 2
image_size: 16
learning_rate: 0.003
metric: weighted_f1
networks:
- nin
- all-cnn
pair: null
precision: auto
preset: quick
pretrained: []
search: head
seed: 0
size: light
space:
  batch_size:
    high: 15
    low: 15
  epochs:
    high: 10
    low: 10
  learning_rate:
    high: 0.0073811461177539315
    low: 0.0073811461177539315
split: subject
trials: 1
tuning: frozen
views: 2
