"""An operator as a whole: definition, primitive, project, package and model plug-in."""
