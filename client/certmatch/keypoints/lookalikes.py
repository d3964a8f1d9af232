"""Files that people take for keypoint files, and what to do about each."""

import re

AS_CSV = "save the points as CSV"
SIGNATURES = {
    rb"MATLAB 7\.3": "a MATLAB 7.3 file, which is HDF5; save it with -v7",
    rb"\x89HDF": "an HDF5 file, as DeepLabCut and SLEAP write; export it as CSV",
    rb"PK\x03\x04.*(xl/|\[Content_Types\]|opendocument)": f"a workbook; {AS_CSV}",
    rb"PK\x03\x04.*data\.pkl": "a PyTorch file; save the points with numpy.save",
    rb"PK\x03\x04.*\.roi": "a set of ImageJ ROIs; measure them, and save the results as CSV",
    rb"PK\x03\x04": "a ZIP archive; unpack it, and send the keypoint file",
    rb"\xd0\xcf\x11\xe0": f"an Excel workbook; {AS_CSV}",
    rb"Iout\0": "an ImageJ ROI; measure it, and save the results as CSV",
    rb"\x80[\x02-\x05]": "a Python pickle, which is not safe to open; save the points with numpy.save",
    rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd": f"compressed; unpack it, or, if it is from R, {AS_CSV}",
    rb"PAR1\x15|ARROW1\0": f"a Parquet or Arrow table; {AS_CSV}",
    rb"SQLite format": f"a database; {AS_CSV}",
    rb"%PDF|\{\\rtf": f"a formatted document; {AS_CSV}",
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|II[*+]\0|MM\0[*+]|RIFF....WEBP|\0\0\0.(ftyp|jP  )|BM....\0\0\0\0": (
        "an image; check the order of the files: an image, then its keypoints"
    ),
    rb"\xff\xfe|\xfe\xff": "UTF-16 text, as Excel's Unicode Text is; save it as CSV UTF-8",
    rb"%YAML|<\?xml[^>]*>\s*<opencv_storage": "OpenCV's FileStorage; save the points with numpy.save",
    rb"# Markups fiducial|\{\s*\"@schema\"[^,]*slicer": (
        "3D Slicer's markups, which are in millimetres; convert them to pixels"
    ),
    rb"\s*\[?\(-?[\d.]+, ?-?[\d.]+\)|\s*(array|tensor)\(|\s*\[\[ *-?[\d.]+ +-?\d": (
        "points as Python prints them; save them with json.dump or numpy.savetxt"
    ),
    rb'[\[{\s]*"type":\s*"Feature(Collection)?"': f"GeoJSON; {AS_CSV}, in pixels",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file itself with git lfs pull",
}


def seeming(content: bytes) -> str | None:
    start = content[:4096]
    found = (text for signature, text in SIGNATURES.items() if re.match(signature, start, re.DOTALL))
    return next((f"this seems to be {text}" for text in found), None)
