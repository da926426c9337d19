KINDS = "<any(programme, graders, model):kind>"
