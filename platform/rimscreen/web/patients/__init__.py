UNDOABLE = "You can undo this under Failsafe, Changes."
