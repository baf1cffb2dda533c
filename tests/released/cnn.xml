<?xml version="1.0"?>
<opencv_storage>
<name>cvmatch.CNN</name>
<nfeatures>300</nfeatures>
<spread>0</spread>
<scaleFactor>1.3</scaleFactor>
<model>accurate</model>
</opencv_storage>
