about: a key whose type is a domain over an enum, which has no operators of its own
