name: gaussian2
