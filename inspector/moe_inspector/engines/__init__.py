"""What an engine would do with a checkpoint: flags -> method -> fusion -> slots, and the rules that judge them."""
