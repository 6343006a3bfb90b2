# Each term of CoMIL's Eq. 5 alone and left out, and the scoring of the authors' code.
method: comil
arrivals: tasks
budget: 5000
seeds: 3
grid:
  options:
    - {}
    - {scoring: code}
    - {attention_weight: 0}
    - {bag_weight: 0}
    - {class_weight: 0}
    - {bag_weight: 0, class_weight: 0}
    - {attention_weight: 0, class_weight: 0}
    - {attention_weight: 0, bag_weight: 0}
