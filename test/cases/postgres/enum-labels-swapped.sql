-- case: labels trade names, in a key too, and a passing name is in the log alone
-- phase: setup
create type side as enum ('left', 'right');
create type step as enum ('a', 'b');
create type back as enum ('x');
create type late as enum ('x');
create table sides (s side primary key, n int);
create table steps (id int primary key, s step[]);
create table backs (id int primary key, b back);
create table lates (id int primary key, l late);
create table late_lists (id int primary key, l late[]);
create table gains (id int primary key);
insert into sides values ('left', 1), ('right', 2);
insert into steps values (1, '{a,b}');
-- phase: changes
begin;
alter type side rename value 'left' to 'tmp';
alter type side rename value 'right' to 'left';
alter type side rename value 'tmp' to 'right';
alter type step rename value 'b' to 'c';
alter type step rename value 'a' to 'b';
alter type back rename value 'x' to 'y';
insert into backs values (1, 'y');
alter type back rename value 'y' to 'x';
commit;
alter type late add value 'typo';
insert into lates values (1, 'typo');
insert into late_lists values (1, '{x,typo}');
alter type late rename value 'typo' to 'mended';
create type fresh as enum ('typo');
alter table gains add f fresh;
insert into gains values (1, 'typo');
alter type fresh rename value 'typo' to 'mended';
