//! The report's SVG plots. They hold numbers only, never a name.

use anyhow::Result;
use plotters::prelude::*;

use crate::diagnose::RooflinePoint;
use crate::words;

/// Stand-ins for the page's own colours, which follow its theme.
const INK: RGBColor = RGBColor(0, 0, 1);
const GRID: RGBColor = RGBColor(0, 0, 2);
const BASE: RGBColor = RGBColor(0, 0, 3);
const HEAD: RGBColor = RGBColor(0, 0, 4);

fn themed(svg: &str) -> String {
    ["ink", "line", "base", "head"].iter().zip(1..).fold(svg.replace('\n', ""), |svg, (name, blue)| {
        svg.replace(&format!("#00000{blue}"), &format!("var(--{name})"))
    })
}

/// There is a dot per run, with the base's above and head's below.
pub fn runs(base: &[f64], head: &[f64]) -> Result<String> {
    let all = || base.iter().chain(head).copied();
    let (low, high) = (all().fold(f64::INFINITY, f64::min), all().fold(0.0, f64::max));
    if high <= 0.0 {
        return Ok(String::new());
    }
    // At least 10% wide, so that noise looks as small as it is.
    let (middle, reach) = ((low + high) / 2.0, ((high - low) / 2.0).max(high * 0.05) * 1.1);
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (170, 26)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area).build_cartesian_2d(middle - reach..middle + reach, 0.0..1.0)?;
        for (runs, height, colour) in [(base, 0.72, BASE), (head, 0.28, HEAD)] {
            chart.draw_series(runs.iter().map(|&time| Circle::new((time, height), 3, colour.mix(0.7).filled())))?;
        }
    }
    Ok(themed(&svg))
}

/// Each kernel's base and head, numbered from 1, with an arrow between them.
pub fn roofline(kernels: &[(Option<RooflinePoint>, Option<RooflinePoint>)]) -> Result<String> {
    let points = || kernels.iter().flat_map(|(base, head)| base.iter().chain(head));
    let most = |value: fn(&RooflinePoint) -> f64| points().map(value).fold(0.0, f64::max);
    let least = |value: fn(&RooflinePoint) -> f64| points().map(value).fold(f64::INFINITY, f64::min);
    let (bandwidth, top, lowest_roof) = (
        most(|point| point.peak_bytes_per_s),
        most(|point| point.peak_flops_per_s),
        least(|point| point.peak_flops_per_s),
    );
    let (left, right) = (
        least(|point| point.flops_per_byte).min(lowest_roof / bandwidth) / 3.0,
        most(|point| point.flops_per_byte).max(top / bandwidth) * 3.0,
    );
    let bottom = least(|point| point.flops_per_s).min(left * bandwidth) / 2.0;

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (720, 400)).into_drawing_area();
        let mut chart = ChartBuilder::on(&area)
            .margin(10)
            .x_label_area_size(42)
            .y_label_area_size(62)
            .build_cartesian_2d((left..right).log_scale(), (bottom..top * 2.0).log_scale())?;
        let text = ("sans-serif", 15).into_font().color(&INK);
        let label = |value: &f64| {
            Some(words::number(*value))
                .filter(|text| text.trim_start_matches(['0', '.']).starts_with(['1', '3']))
                .unwrap_or_default()
        };
        chart
            .configure_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .label_style(text.clone())
            .x_label_formatter(&label)
            .y_label_formatter(&label)
            .x_desc("FLOP per byte of DRAM traffic")
            .y_desc("FLOP/s")
            .draw()?;
        // A roof for each kind of arithmetic in use.
        let mut peaks: Vec<_> = points().map(|point| point.peak_flops_per_s).collect();
        peaks.sort_by(f64::total_cmp);
        peaks.dedup_by(|higher, lower| *higher < 1.3 * *lower);
        for peak in peaks {
            chart.draw_series(LineSeries::new(
                [(left, left * bandwidth), (peak / bandwidth, peak), (right, peak)],
                INK,
            ))?;
            let (x, y) = chart.backend_coord(&(peak / bandwidth, peak));
            area.draw(&Text::new(words::number(peak), (x - 46, y - 9), text.clone()))?;
        }
        for (number, (base, head)) in (1..).zip(kernels) {
            let pixel = |point: &Option<RooflinePoint>| {
                point.map(|point| chart.backend_coord(&(point.flops_per_byte, point.flops_per_s)))
            };
            let (from, to) = (pixel(base), pixel(head));
            for stroke in from.zip(to).map(|(from, to)| arrow(from, to)).unwrap_or_default() {
                area.draw(&PathElement::new(stroke, HEAD))?;
            }
            for (at, colour) in [(from, BASE), (to, HEAD)].into_iter().filter_map(|(at, colour)| Some((at?, colour))) {
                area.draw(&Circle::new(at, 4, colour.filled()))?;
            }
            if let Some((x, y)) = to.or(from) {
                area.draw(&Text::new(number.to_string(), (x + 7, y - 2), text.clone()))?;
            }
        }
    }
    Ok(themed(&svg))
}

/// The shaft and the tip, in pixels. Points that nearly touch get none.
fn arrow(from: (i32, i32), to: (i32, i32)) -> Vec<Vec<(i32, i32)>> {
    let (across, down) = (f64::from(to.0 - from.0), f64::from(to.1 - from.1));
    let length = across.hypot(down);
    if length < 10.0 {
        return Vec::new();
    }
    let at = |back: f64, aside: f64| {
        (
            to.0 + ((aside * down - back * across) / length).round() as i32,
            to.1 - ((aside * across + back * down) / length).round() as i32,
        )
    };
    vec![vec![from, at(4.0, 0.0)], vec![at(11.0, 4.0), at(4.0, 0.0), at(11.0, -4.0)]]
}
