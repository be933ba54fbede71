//! A report in, text out. Nothing here decides anything or opens a file.

pub mod bisection;
pub mod calibration;
mod columns;
pub mod html;
pub mod inspection;
pub mod junit;
pub mod lines;
pub mod markdown;
pub mod terminal;
pub mod trend;
mod tuning;
