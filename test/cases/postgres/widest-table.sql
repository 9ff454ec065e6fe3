-- case: a table has 1,600 columns
-- phase: setup
do $$ begin execute 'create table wide (id int primary key, big text, ' || (select string_agg('c' || n || ' int2', ', ') from generate_series(3, 1600) n) || ')'; end $$;
alter table wide alter big set storage external;
insert into wide (id, big, c1600) values (1, repeat('x', 9000), 1), (2, 'b', 2);
-- phase: changes
update wide set id = 3, c800 = 8 where id = 1;
update wide set c3 = 3;
insert into wide (id, c1599) values (4, 4);
