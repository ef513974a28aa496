INSERT INTO users (name) VALUES ('ant'), ('bee'), ('cat'), ('doe'), ('eel'), ('fox'), ('gnu'), ('hen'), ('ibis');
INSERT INTO users (name) VALUES ('jay'), ('kiwi'), ('lark'), ('mole'), ('newt'), ('owl'), ('pike'), ('quail');
INSERT INTO users (uid, name) VALUES (NEXT VALUE FOR MYCATSEQ_UID, 'rook');
