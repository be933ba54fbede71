//! End to end through the binary, a module a topic. They need a C compiler and git, but no GPU.

mod action;
mod against;
mod architecture;
mod ascend;
mod baseline_ref;
mod baselines;
mod bisect;
mod causes;
mod compare;
mod cuda;
mod docs;
mod formats;
mod github;
mod hardship;
mod health;
mod musa;
mod ncu;
mod noise;
mod project;
mod reports;
mod rules;
mod runner;
mod shards;
mod sim;
mod trend;
mod vendors;
