-- France's seven matches at the 2022 World Cup, for use offline. Stoppage time counts as minute 45 or 90.
INSERT INTO matches VALUES
  (1, '2022-11-22', 'Al Wakrah', 'France', 4, 'Australia', 1),
  (2, '2022-11-26', 'Doha', 'France', 2, 'Denmark', 1),
  (3, '2022-11-30', 'Al Rayyan', 'Tunisia', 1, 'France', 0),
  (4, '2022-12-04', 'Doha', 'France', 3, 'Poland', 1),
  (5, '2022-12-10', 'Al Khor', 'England', 1, 'France', 2),
  (6, '2022-12-14', 'Al Khor', 'France', 2, 'Morocco', 0),
  (7, '2022-12-18', 'Lusail', 'Argentina', 3, 'France', 3);

-- Each player, with his goals as [match, minute, 1 for a penalty].
WITH tallies (team, player, scored) AS (VALUES
  ('France', 'Kylian Mbappé', '[[1,68], [2,61], [2,86], [4,74], [4,90], [7,80,1], [7,81], [7,118,1]]'),
  ('France', 'Olivier Giroud', '[[1,32], [1,71], [4,44], [5,78]]'),
  ('France', 'Adrien Rabiot', '[[1,27]]'),
  ('France', 'Aurélien Tchouaméni', '[[5,17]]'),
  ('France', 'Théo Hernandez', '[[6,5]]'),
  ('France', 'Randal Kolo Muani', '[[6,79]]'),
  ('Australia', 'Craig Goodwin', '[[1,9]]'),
  ('Denmark', 'Andreas Christensen', '[[2,68]]'),
  ('Tunisia', 'Wahbi Khazri', '[[3,58]]'),
  ('Poland', 'Robert Lewandowski', '[[4,90,1]]'),
  ('England', 'Harry Kane', '[[5,54,1]]'),
  ('Argentina', 'Lionel Messi', '[[7,23,1], [7,108]]'),
  ('Argentina', 'Ángel Di María', '[[7,36]]')
)
INSERT INTO goals
SELECT json_extract(value, '$[0]'), team, player, json_extract(value, '$[1]'), json_array_length(value) = 3, 0
FROM tallies, json_each(scored);
