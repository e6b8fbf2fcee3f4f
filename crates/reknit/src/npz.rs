//! NumPy's `.npz` files: a zip archive with one array in each member. An `.npy` file is one such array.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek, Write},
};

use camino::Utf8Path;
use npyz::{Endianness, NpyHeader, Order, TypeChar};
use reknit_compiler::{Arrays, refuse_stand_in};
use reknit_tensor::{DType, Dims, Tensor};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

/// A small archive could fill all memory. Beyond some spare room, it may unpack to so many times its size.
const MAX_EXPANSION: u64 = 100;
const SPARE_ROOM: u64 = 256 << 20;

/// NumPy's letter for the kind of a type, and its size in bytes.
fn code(dtype: DType) -> String {
    let kind = match dtype {
        DType::Bool => 'b',
        _ if dtype.is_float() => 'f',
        _ if dtype.is_signed_int() => 'i',
        _ => 'u',
    };
    format!("{kind}{}", dtype.size())
}

/// NumPy has neither `i4` nor `bf16`.
fn widened(dtype: DType) -> DType {
    match dtype {
        DType::I4 => DType::I8,
        DType::BF16 => DType::F32,
        _ => dtype,
    }
}

pub(crate) fn read(path: &Utf8Path) -> io::Result<Arrays> {
    read_each(path, Content::Numbers)?.into_iter().collect()
}

/// The same with strings too. Their bytes lie along one more axis, with zeros after them.
pub(crate) fn read_with_strings(path: &Utf8Path) -> io::Result<Arrays> {
    read_each(path, Content::NumbersOrStrings)?.into_iter().collect()
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    Numbers,
    NumbersOrStrings,
}

/// The same without the members that hold other things than numbers.
pub(crate) fn read_numbers(path: &Utf8Path) -> io::Result<Arrays> {
    let is_other = |error: &io::Error| error.kind() == io::ErrorKind::Unsupported;
    read_each(path, Content::Numbers)?
        .into_iter()
        .filter(|it| !it.as_ref().is_err_and(is_other))
        .collect()
}

/// Arrays are read out of order, which a pipe does not allow.
pub(crate) fn seekable_size(file: &File) -> io::Result<u64> {
    match file.metadata()? {
        it if it.is_file() => Ok(it.len()),
        it if it.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
        _ => Err(io::Error::other("arrays must come from a file, and not from a pipe or a device")),
    }
}

fn read_each(path: &Utf8Path, content: Content) -> io::Result<Vec<io::Result<(String, Tensor)>>> {
    let file = File::open(path)?;
    let mut room = SPARE_ROOM + MAX_EXPANSION * seekable_size(&file)?;
    refuse_stand_in(&file)?;
    let mut file = BufReader::new(file);
    file.rewind()?;
    if file.fill_buf()?.starts_with(b"\x93NUMPY") {
        // The name that `numpy.savez` would have given it.
        return Ok(vec![read_array(file, content, &mut room).map(|it| ("arr_0".to_owned(), it))]);
    }
    let archive = ZipArchive::new(file);
    let mut archive =
        archive.map_err(|_| io::Error::other("it is not an .npz file, as `numpy.savez` writes"))?;
    if archive.file_names().flatten().any(|name| name.ends_with("data.pkl")) {
        let way_out = "write the tensors with `safetensors.torch.save_file` or `numpy.savez`";
        return Err(io::Error::other(format!("it is a pickle of PyTorch's; {way_out}")));
    }
    let members = 0..archive.len();
    let read_member = |index| {
        let member = archive.by_index(index)?;
        let name = member.name()?.trim_end_matches(".npy").to_owned();
        let tensor = read_array(member, content, &mut room)
            .map_err(|error| io::Error::new(error.kind(), format!("in `{name}`: {error}")))?;
        Ok((name, tensor))
    };
    Ok(members.map(read_member).collect())
}

fn read_array(mut member: impl Read, content: Content, room: &mut u64) -> io::Result<Tensor> {
    let header = NpyHeader::from_reader(&mut member)?;
    let mut string_length = None;
    let mut known = |descriptor: &npyz::TypeStr| {
        if descriptor.type_char() == TypeChar::ByteStr && content == Content::NumbersOrStrings {
            string_length = Some(descriptor.size_field() as usize);
            return Some((DType::U8, descriptor.endianness()));
        }
        let written = format!("{}{}", descriptor.type_char().to_str(), descriptor.size_field());
        // NumPy saves the `bfloat16` of JAX as two bytes of no kind.
        let own = DType::ALL.into_iter().find(|&it| widened(it) == it && code(it) == written);
        let dtype = own.or((written == "V2").then_some(DType::BF16))?;
        Some((dtype, descriptor.endianness()))
    };
    let known =
        if let npyz::DType::Plain(descriptor) = header.dtype() { known(&descriptor) } else { None };
    let (dtype, endianness) = known.ok_or_else(|| {
        let message = format!("{} is not a plain number type", header.dtype().descr());
        io::Error::new(io::ErrorKind::Unsupported, message)
    })?;
    let mut shape: Dims = header.shape().iter().map(|&size| size as usize).collect();
    let rank = shape.len();
    shape.extend(string_length);
    let size = reknit_tensor::shape::count(&shape).saturating_mul(dtype.size());
    *room = room.checked_sub(size as u64).ok_or_else(|| {
        io::Error::other(format!(
            "the arrays are over {MAX_EXPANSION} times as large as the file; if that is meant, save them with `numpy.savez`"
        ))
    })?;
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size)?;
    if member.by_ref().take(size as u64).read_to_end(&mut bytes)? < size {
        return Err(io::Error::other("the data is cut short"));
    }
    // The archive compares a member with its checksum only when it is read to its end.
    match member.read(&mut [0]) {
        Ok(0) => {}
        Ok(_) => return Err(io::Error::other("the data is longer than its shape says")),
        Err(error) => return Err(io::Error::other(format!("the data is damaged: {error}"))),
    }
    if endianness == Endianness::Big {
        bytes.chunks_exact_mut(dtype.size()).for_each(<[u8]>::reverse);
    }
    let mut axes: Dims = (0..shape.len()).collect();
    if header.order() == Order::Fortran {
        shape[..rank].reverse();
        axes[..rank].reverse();
    }
    Tensor::from_bytes(dtype, &shape, bytes.into())
        .and_then(|it| it.transpose(&axes))
        .map_err(io::Error::other)
}

/// `are_strings` tells which arrays hold the bytes of strings along their last axis.
pub(crate) fn write(out: &mut dyn Write, arrays: &Arrays, are_strings: &[bool]) -> io::Result<()> {
    let mut archive = ZipWriter::new(io::Cursor::new(Vec::new()));
    for ((name, tensor), &is_string) in arrays.iter().zip(are_strings) {
        let tensor = tensor.cast(widened(tensor.dtype())).expanded();
        let is_large = tensor.stored_bytes().len() > i32::MAX as usize;
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(is_large);
        archive.start_file(format!("{name}.npy"), options)?;
        let (code, shape) = match tensor.shape().split_last() {
            Some((length, shape)) if is_string => (format!("|S{length}"), shape),
            _ => (format!("<{}", code(tensor.dtype())), tensor.shape()),
        };
        let shape: String = shape.iter().map(|size| format!("{size},")).collect();
        let header = format!("{{'descr': '{code}', 'fortran_order': False, 'shape': ({shape})}}");
        // With the ten bytes before it, the header ends at a multiple of 64.
        let length = (header.len() + 11).next_multiple_of(64) - 10;
        archive.write_all(b"\x93NUMPY\x01\x00")?;
        archive.write_all(&(length as u16).to_le_bytes())?;
        writeln!(archive, "{header:<0$}", length - 1)?;
        archive.write_all(tensor.stored_bytes())?;
    }
    out.write_all(archive.finish()?.get_ref())
}
