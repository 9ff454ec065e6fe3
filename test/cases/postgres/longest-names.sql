-- case: names of 63 bytes, and columns named like the words of generated SQL
-- phase: setup
create schema "ééééééééééééééééééééééééééééééés";
create table "ééééééééééééééééééééééééééééééés"."ééééééééééééééééééééééééééééééét" ("ééééééééééééééééééééééééééééééék" int primary key, "a
b;'""$1" text);
create table s (s int, t int, c0 int, line text, place int, relation int, key int, nth int, wanted int);
alter table s replica identity full;
insert into s values (1, 1, 1, 'a', 1, 1, 1, 1, 1), (2, 2, 2, 'b', 2, 2, 2, 2, 2);
insert into "ééééééééééééééééééééééééééééééés"."ééééééééééééééééééééééééééééééét" values (1, '\.');
-- phase: changes
update s set t = 5 where s = 1;
alter table "ééééééééééééééééééééééééééééééés"."ééééééééééééééééééééééééééééééét" rename to "éééééééééééééééééééééééééééééééu";
update "ééééééééééééééééééééééééééééééés"."éééééééééééééééééééééééééééééééu" set "ééééééééééééééééééééééééééééééék" = 2;
