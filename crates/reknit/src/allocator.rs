//! mimalloc, with huge pages for large buffers alone.
//!
//! A cold build of a large model spends half of its time on the faults of fresh pages, and a huge
//! page takes one fault for 512. But under small objects, huge pages would add a fifth to the peak.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout};

use mimalloc::MiMalloc;

/// A buffer of this size, mostly a weight, fills its pages along with its neighbours.
const LARGE: usize = 1 << 20;

pub(crate) struct Allocator;

// SAFETY: each call goes to mimalloc as it is, and advice changes no memory.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { MiMalloc.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        advised(unsafe { MiMalloc.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        advised(unsafe { MiMalloc.realloc(old, layout, size) }, size)
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        unsafe { MiMalloc.dealloc(start, layout) }
    }
}

#[inline]
fn advised(start: *mut u8, size: usize) -> *mut u8 {
    if size >= LARGE && !start.is_null() {
        ask_for_huge_pages(start, size);
    }
    start
}

/// The system may refuse, and the pages are then as they were.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, size: usize) {
    use rustix::{mm, thread};

    const HUGE_PAGE: usize = 2 << 20;
    // mimalloc has turned them off for the whole process.
    _ = thread::disable_transparent_huge_pages(false);
    let first = start.map_addr(|it| it - it % HUGE_PAGE);
    let length = (start.addr() + size).next_multiple_of(HUGE_PAGE) - first.addr();
    // SAFETY: this advice changes neither the content nor the rights of any page.
    _ = unsafe { mm::madvise(first.cast(), length, mm::Advice::LinuxHugepage) };
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_start: *mut u8, _size: usize) {}
