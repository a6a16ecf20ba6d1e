UPDATE stock SET amount = 1 WHERE item % 100 = 0;
DELETE FROM stock WHERE item % 100 = 1;
UPDATE stock SET size = 'large' WHERE item = 2;
