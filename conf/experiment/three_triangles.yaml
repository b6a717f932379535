# @package _global_
defaults:
  - override /data: wine
  - override /shape: triangle
model:
  sets: 3
  prototypes: 1
