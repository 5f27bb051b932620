"""What `rnnm validate` finds, by the code that a refresh runs. Nothing is estimated or written."""
