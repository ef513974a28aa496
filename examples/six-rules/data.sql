INSERT INTO members (id, card) VALUES (1, 'C-0001'), (2, 'C-0002'), (3, 'C-0003'), (4, 'C-0004');
INSERT INTO loans (id, member_id, book_id, due) VALUES (17, 1, 5, '2025-03-01'), (10000, 2, 600, '2025-03-08'), (19999, 2, 900, '2025-03-08'), (20450, 4, 1030, '2025-04-12');
INSERT INTO shelves (branch, shelf, metres) VALUES (10, 1, 4.5), (20, 1, 3.0), (30, 1, 6.0), (45, 1, 1.5);
INSERT INTO books (id, title) VALUES (5, 'Tide Tables'), (600, 'Knots'), (900, 'Winter Bees'), (1030, 'Old Roads');
INSERT INTO fines (id, member_id, amount) VALUES (7, 1, 0.50), (142, 2, 3.00), (260, 2, 1.25), (319, 4, 8.00);
INSERT INTO subjects (code, name) VALUES ('QA76', 'Computing'), ('QE5', 'Geology'), ('QK45', 'Botany'), ('QH301', 'Biology');
