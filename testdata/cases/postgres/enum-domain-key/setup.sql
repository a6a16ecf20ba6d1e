CREATE TYPE size AS ENUM ('small', 'large', 'huge');
CREATE DOMAIN stocked AS size CHECK (VALUE <> 'huge');
CREATE TABLE stock (size stocked, item int, amount int, PRIMARY KEY (size, item));
INSERT INTO stock SELECT (enum_range(NULL::size))[i % 2 + 1], i, 0 FROM generate_series(1, 5000) i;
