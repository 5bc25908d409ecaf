"""How far each group's true risk can be from its training risk."""
