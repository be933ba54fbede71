//! Counts that follow from the rules of the hardware, and what the model makes of them.

use super::{Counter, Device, kernel, simulate};

const ONE_WARP: &str = "grid = 1\nblock = 32\nargs = [{ buffer_bytes = 65536 }]";

#[test]
fn sectors_follow_the_addresses() {
    for (stride, offset, load, sectors, needed) in [
        (4, 0, "u32 %r2", 4.0, 4.0),
        (4, 4, "u32 %r2", 5.0, 4.0),
        (8, 0, "u32 %r2", 8.0, 4.0),
        (128, 0, "u32 %r2", 32.0, 4.0),
        (0, 0, "u32 %r2", 1.0, 1.0),
        (16, 0, "v4.f32 {%f0, %f1, %f2, %f3}", 16.0, 16.0),
    ] {
        let body = format!("mad.wide.u32 %rd1, %r0, {stride}, %rd0; ld.global.{load}, [%rd1+{offset}];");
        let found = simulate(&kernel(&body), ONE_WARP).unwrap();
        assert_eq!(
            (found[Counter::GlobalLoadSectors], found[Counter::IdealGlobalSectors]),
            (sectors, needed),
            "{body}"
        );
    }
    let atomic = simulate(&kernel("red.global.add.u32 [%rd0], 1;"), ONE_WARP).unwrap();
    assert_eq!(atomic[Counter::GlobalLoadSectors] + atomic[Counter::GlobalStoreSectors], 0.0);
}

#[test]
fn wavefronts_follow_the_banks_and_merged_loads() {
    let four = "ld.shared.f32 %f0, [%r2]; ld.shared.f32 %f1, [%r2+4]; ld.shared.f32 %f2, [%r2+8]; ld.shared.f32 %f3, \
                [%r2+12];";
    for (stride, loads, wavefronts) in [
        (4, "ld.shared.f32 %f0, [%r2];", 1.0),
        (8, "ld.shared.f32 %f0, [%r2];", 2.0),
        (128, "ld.shared.f32 %f0, [%r2];", 32.0),
        (124, "ld.shared.f32 %f0, [%r2];", 1.0),
        (0, four, 2.0),
        (16, four, 4.0),
        (20, four, 4.0),
    ] {
        let body = format!("mov.u32 %r3, tile; mad.lo.u32 %r2, %r0, {stride}, %r3; {loads}");
        assert_eq!(simulate(&kernel(&body), ONE_WARP).unwrap()[Counter::SharedLoadWavefronts], wavefronts, "{body}");
    }
}

#[test]
fn lanes_reconverge_where_the_join_is_written_before_its_branch() {
    let body = "setp.lt.u32 %p0, %r0, 7; @%p0 bra LATE;
        JOIN: mad.wide.u32 %rd1, %r0, 4, %rd0; st.global.u32 [%rd1], %r0; ret;
        LATE: add.u32 %r2, %r0, 1; bra JOIN;";
    assert_eq!(simulate(&kernel(body), ONE_WARP).unwrap()[Counter::GlobalStoreRequests], 1.0);
}

#[test]
fn a_huge_launch_runs_few_blocks_and_counts_all() {
    let body = "mad.lo.u32 %r2, %r1, 32, %r0; mad.wide.u32 %rd1, %r2, 4, %rd0; st.global.u32 [%rd1], %r0;";
    let found =
        simulate(&kernel(body), "grid = 100000000\nblock = 32\nargs = [{ buffer_bytes = 12800000000 }]").unwrap();
    assert_eq!(
        (found[Counter::SampledBlocks], found[Counter::GlobalStoreSectors], found[Counter::DramBytes]),
        (19.0, 4e8, 128e8)
    );
}

#[test]
fn a_loop_over_the_grid_is_counted_within_two_percent_wherever_it_ends() {
    for rounds in [1.03, 1.4, 2.2, 2.9, 3.97] {
        let elements = (rounds * 1000.0) as u64 * 32;
        let body = format!(
            "mad.lo.u32 %r2, %r1, 32, %r0;
             AGAIN: mad.wide.u32 %rd1, %r2, 4, %rd0; st.global.u32 [%rd1], %r0;
             add.u32 %r2, %r2, 32000; setp.lt.u32 %p0, %r2, {elements}; @%p0 bra AGAIN;"
        );
        let found = simulate(&kernel(&body), "grid = 1000\nblock = 32\nargs = [{ buffer_bytes = 512000 }]").unwrap();
        assert!((found[Counter::GlobalStoreSectors] / (elements / 8) as f64 - 1.0).abs() < 0.02, "{rounds}: {found:?}");
    }
}

#[test]
fn one_chain_takes_longer_than_four_with_the_same_instructions() {
    let chains = |count: usize| {
        let steps: String = (0..256).map(|step| format!("fma.rn.f32 %f{0}, %f{0}, %f8, %f8;", step % count)).collect();
        simulate(&kernel(&steps), ONE_WARP).unwrap()
    };
    let (one, four) = (chains(1), chains(4));
    assert_eq!(
        (one[Counter::WarpInstructions], one[Counter::Fp32Flops]),
        (four[Counter::WarpInstructions], 256.0 * 32.0 * 2.0)
    );
    assert!((3.5..4.1).contains(&((one.duration_ns - 864.0) / (four.duration_ns - 864.0))));
}

#[test]
fn a_device_inherits_what_it_does_not_state_and_refuses_nonsense() {
    let own = Device::parse("based_on = 'H200'\nname = 'mine'\n[l2]\nreads_per_ns = 9").unwrap();
    assert_eq!((own.l2.reads_per_ns, own.l2.read_bytes_per_ns, own.multiprocessors), (9.0, 7300.0, 132));
    for (text, message) in [
        ("based_on = 'h100'", "needs a `name`"),
        ("based_on = 'h100'\nname = 'x'\nclock_mhz = 0", "`clock_mhz` must be above zero"),
        ("based_on = 'h100'\nname = 'x'\nclock = 5", "unknown field `clock`"),
        ("name = 'x'", "missing field"),
        ("name = 'x'\nclock", "line 2"),
    ] {
        assert!(Device::parse(text).unwrap_err().contains(message), "{text}");
    }
}

fn time(body: &str, keys: &str) -> f64 {
    simulate(&kernel(body), keys).unwrap().duration_ns
}

#[test]
fn atomics_on_a_few_lines_contend() {
    let slots = |count: u32| {
        let body =
            format!("rem.u32 %r2, %r1, {count}; mad.wide.u32 %rd1, %r2, 128, %rd0; red.global.add.f32 [%rd1], %f0;");
        time(&body, "grid = 4096\nblock = 32\nargs = [{ buffer_bytes = 524288 }]")
    };
    assert!(slots(4) > 5.0 * slots(4096));
}

#[test]
fn traffic_follows_the_addresses_and_not_the_buffer_or_the_grid_dimensions() {
    let bytes = |index: &str, grid: &str, buffer: u64| {
        let body = format!(
            "{index} mad.lo.u32 %r2, %r2, 1024, %r0; mad.wide.u32 %rd1, %r2, 4, %rd0; ld.global.u32 %r3, [%rd1];"
        );
        simulate(&kernel(&body), &format!("grid = {grid}\nblock = 1024\nargs = [{{ buffer_bytes = {buffer} }}]"))
            .unwrap()[Counter::DramBytes]
            / f64::from(1 << 28)
    };
    let sweeps =
        [bytes("mov.u32 %r2, %r1;", "[65536, 8]", 1 << 28), bytes("and.b32 %r2, %r1, 65535;", "524288", 1 << 28)];
    assert!(sweeps.iter().all(|sweeps| (6.5..8.1).contains(sweeps)), "{sweeps:?}");
    let once =
        [bytes("mov.u32 %r2, %ctaid.y;", "[8, 65535]", 1 << 28), bytes("shr.u32 %r2, %r1, 3;", "524288", 1 << 36)];
    assert!(once.iter().all(|sweeps| (0.99..1.01).contains(sweeps)), "{once:?}");
}

#[test]
fn the_last_block_to_count_itself_runs_and_a_queue_is_shared() {
    let last = "setp.ne.u32 %p0, %r0, 0; @%p0 ret; membar.gl; atom.global.inc.u32 %r2, [%rd0], 5000;
        setp.eq.u32 %p1, %r2, 4999; @%p1 st.global.u32 [%rd0+64], %r2;";
    let keys = |blocks: u32| format!("grid = {blocks}\nblock = 32\nargs = [{{ buffer_bytes = 128 }}]");
    assert_eq!(simulate(&kernel(last), &keys(5000)).unwrap()[Counter::GlobalStoreSectors], 1.0);
    let queue = "setp.ne.u32 %p0, %r0, 0; @%p0 ret; AGAIN: atom.global.add.u32 %r2, [%rd0], 1; setp.lt.u32 %p1, %r2, \
                 4000; @%p1 bra AGAIN;";
    assert!(time(queue, &keys(1)) > 20.0 * time(queue, &keys(132)));
}

#[test]
fn cooperative_groups_find_their_reserved_shared_memory() {
    assert!(
        simulate(
            &kernel("mov.u32 %r2, %reserved_smem_offset_1; st.shared.u32 [%r2], %r0; st.shared.u32 [tile+4092], %r0;"),
            ONE_WARP
        )
        .is_ok()
    );
    assert!(simulate(&kernel("st.shared.u32 [256], %r0;"), ONE_WARP).is_err());
}
