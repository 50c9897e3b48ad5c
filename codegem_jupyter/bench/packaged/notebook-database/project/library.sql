CREATE TABLE books (book_id INTEGER, title TEXT);
CREATE TABLE loans (book INTEGER, day TEXT);
INSERT INTO books VALUES (1, 'Rivers'), (2, 'Glass');
INSERT INTO loans VALUES (1, '2026-01-05'), (2, '2026-01-06'), (2, '2026-02-01');
