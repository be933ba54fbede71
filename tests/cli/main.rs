//! End to end through the binary, a module a topic. They need a C compiler and git, but no GPU.

mod baselines;
mod compare;
mod cuda;
mod docs;
mod health;
mod ncu;
mod noise;
mod project;
mod reports;
mod rules;
mod runner;
