name: pi
